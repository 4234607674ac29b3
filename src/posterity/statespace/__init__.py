"""Linear Gaussian state-space models on arrays: the system, the Kalman filter, the smoother and the simulator."""
