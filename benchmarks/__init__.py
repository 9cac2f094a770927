"""Speed and quality, as ratios to a peer or a stated baseline in the same run."""
