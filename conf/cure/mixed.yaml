# Move each batch to one of these multiples of the training resolution.
defaults: [none, _self_]
scales: [1.0, 1.25, 1.5, 2.0]
