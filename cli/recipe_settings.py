"""The options of `recipe set`. They are listed here so that --help need not import pydantic and NumPy."""

SETTING_OPTIONS = {
    "regions": ("--region", "X,Y,W,H", "inspect only this rectangle; repeat it for several"),
    "ignore": ("--ignore", "X,Y,W,H", "never inspect this rectangle; repeat it for several"),
    "locate": ("--locate", "yes|no", "find the part first, so that the regions follow it"),
    "reference": ("--reference", "ID", "the good exemplar that the regions are drawn on"),
    "smallest_defect_px": ("--smallest-defect-px", "N", "the smallest defect to find, in pixels"),
    "mirror": ("--mirror", "auto|yes|no", "whether a mirrored or upside-down part is good"),
    "escape_cost": ("--escape-cost", "N", "how many false rejects one escape is worth"),
    "threshold": ("--threshold", "SCORE", "a fixed threshold instead of the automatic one"),
    "false_reject_budget": ("--false-reject-budget", "PERCENT", "the false-reject rate that the threshold aims at"),
    "profile": ("--profile", "auto|fast|accurate", "the encoders to run; auto takes the cheapest that is sufficient"),
    "exposure_us": ("--exposure-us", "N", "the camera's exposure time in microseconds"),
    "gain": ("--gain", "N", "the camera's gain"),
    "focus": ("--focus", "N", "the camera's focus position"),
}
"""Maps each field of RecipeSettings that users may set to its option, metavar and help text."""

BOX_SETTINGS = ("regions", "ignore")
"""The fields that hold a list of boxes."""
