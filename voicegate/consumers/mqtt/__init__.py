"""This package bridges one gate to an MQTT broker, in the form that Home Assistant expects."""
