from .explanation import Explanation, make_explanation
from .page import Report, make_report

__all__ = ["Explanation", "Report", "make_explanation", "make_report"]
