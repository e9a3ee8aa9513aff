"""Workers as Ray actors. Ray places and restarts them; all else that they share is in the job."""
