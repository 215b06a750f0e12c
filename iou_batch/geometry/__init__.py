"""From Arrow columns to polygons in a tile's pixels, and from those to stencils."""
