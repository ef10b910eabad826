"""The estimator and all that is around it: surveys, mapping, MQTT, updates and the command line."""
