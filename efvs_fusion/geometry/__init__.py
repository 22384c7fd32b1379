"""Camera models, homographies and image resampling. Pixel centers lie on integer coordinates."""
