"""Every `nn.Module` of the project, and the loading of their weights."""
