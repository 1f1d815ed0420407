# Add penalty·ε to the loss, on a grid between one and two times as fine.
defaults: [none, _self_]
penalty: 1.0
