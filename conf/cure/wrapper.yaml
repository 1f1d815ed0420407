# Run the model on its training frame, whatever the input (eq. 3.6).
defaults: [none, _self_]
wrap: true
