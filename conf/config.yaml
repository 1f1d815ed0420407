defaults:
  - _self_
  - model: fno
  - data: bandlimited
  - trainer: default
  - optimizer: adam
  - scheduler: cosine
  - loss: l2
  - cure: none
  - eval: default
  - logger: none
  - experiment: null
  - override hydra/hydra_logging: disabled

seed: 0
device: auto # auto, cpu, cuda or cuda:N
paths:
  data: data
  outputs: outputs

runs: null # A run or a sweep, for eval-resolution, audit, report and predict.
resume: null # A run for train or run to continue.
tolerance: null # The largest ε that counts as equivalent: 1e-5 unless set.
input: null # A file of inputs, for predict.
output: null # A new .h5 file, for predict.

module: null # file.py:name or package.module:name, for audit.
weights: null # For that module, or a run or a file for training to start from.
audit:
  samples: 4
  channels_last: false
  worst_case: false
  args: null # The module's constructor arguments, such as {width:16}.
  channels: null # Of random inputs. By default, the fewest on which the module runs.
  # These say how to read the module's call, as the keywords of renobench.audit do.
  grid: null
  read: null
  frame: null
  positions: null
  quadrature: null
  fixed: null

hydra:
  job:
    name: renobench
  # Left empty, each is a new folder in paths.outputs.
  run:
    dir: ""
  sweep:
    dir: ""
