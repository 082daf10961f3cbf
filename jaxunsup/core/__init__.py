"""What both halves share. Nothing here knows a model."""
