"""The live view: a web page that shows what the agents publish, and drives a survey."""
