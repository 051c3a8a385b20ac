"""What both networks share: layers, scaling, devices and the training loop."""
