"""Arrays in, values out: families, Newton's method, calibration and sampling."""
