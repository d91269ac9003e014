"""The built-in speaker model: MFCCs against vector-quantisation codebooks. It needs no download."""
