"""What an operator sees of a job: live metrics, and the HTML report."""
