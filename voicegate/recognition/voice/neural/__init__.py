"""Speaker models that are ONNX networks: the shipped calibration's CAM++, or any other that the owner names."""
