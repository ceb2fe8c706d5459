"""Arrays that stay spread over the clusters' L1 from one kernel or iteration to the next."""
