"""What every training here shares, whichever model it fits."""
