"""`sluice init`: a new project that deploys and tests Sluice with the user's own schema."""
