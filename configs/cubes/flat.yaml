# Copy this file, measure your own cube and pass it as --cube. See docs/configuration.md.
version: 1
name: flat
floor: flat
plate_size_mm: [35.73, 51.14]  # x, y between the walls
lid_height_mm: 15  # above the hole; assumed
hole_radius_mm: 2.0  # assumed
hole_offset_mm: [0, 0]  # from the middle of the plate
ball_radius_mm: 3.175
ball_mass_g: 1.057
wall_restitution: 0.4  # assumed
floor_restitution: 0.1  # assumed
lever_arm_mm: 120  # from the hole back to the tilt_y axis
