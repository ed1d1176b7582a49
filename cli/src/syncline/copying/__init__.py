"""`syncline copy` and `syncline.copy`: the pipeline, with its ports in memory."""
