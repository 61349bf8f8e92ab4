"""Episodes in the manner of AOEP, from "Always-On Agents" (arXiv 2606.30306).

They are our own, not the paper's. Obligations met are scored apart from violations.
"""
