resolutions: null # About 16 around the training resolution, unless set.
frame: null # The training frame's kind, unless set.
samples: 64 # ε is measured on so many test inputs, or with null on all. Test errors take all.
test_path: null # A further test file, for a run that was trained on a file.
test_target_path: null
