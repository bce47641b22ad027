"""What differs between classifying, embedding, segmenting and detecting. Each task is one module."""
