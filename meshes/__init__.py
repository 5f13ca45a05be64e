"""A cube's YAML as meshes for Unity and for printing, made by Blender."""
