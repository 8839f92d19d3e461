"""A fit or a comparison as one web page that needs no other file, no network and no script."""

from riata.report.reports import comparison_report, fit_report

__all__ = ["comparison_report", "fit_report"]
