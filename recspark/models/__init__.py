"""The kinds of model, a folder for each, and the inputs that they are measured on."""
