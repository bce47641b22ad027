"""Models made elsewhere, as networks that read sRGB. Each kind has a module that opens it and builds it again."""
