resolutions: null # About 16 around the training resolution, unless set.
frame: null # The training frame's kind, unless set.
test_path: null # A further test file, for a run that was trained on a file.
test_target_path: null
