"""Training datasets: aligned image pairs for fusion and registration, labeled scenes for detection."""
