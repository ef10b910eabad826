"""Recording a survey from live sensors. The command line and the view both drive a `Session`."""
