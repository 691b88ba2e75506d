"""Small worlds."""

FARM = """
[objects]
boy = ["human", "animate", "small"]
farmer = ["human", "animate", "large"]
goat = ["animal", "animate", "small"]
cow = ["animal", "animate", "large"]
apple = ["food", "tiny"]
hay = ["food", "large"]

[actions.eats]
features = ["contact", "transitive"]
agents = ["animate"]
patients = ["food"]

[actions.follows]
features = ["motion", "transitive"]
agents = ["human", "goat"]
patients = ["animate"]

[actions.sleeps]
features = ["still"]
agents = ["animate"]
"""

FREE_ORDER = """
[frequencies]
"goat eats hay" = 8
"human follows" = 2

[templates]
"{agent} ga {action} {patient} o" = 3
"{patient} o {action} {agent} ga" = 1
"{patient:food} {action} {agent:animal}" = 2
"{agent} ga {action}" = 1
"""
