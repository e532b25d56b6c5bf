"""The public bounds: arguments checked, evaluated in float64, rounded outward."""
