"""Networks that others have trained, as functions of their published weights. They measure and are never trained."""
