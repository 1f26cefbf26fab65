def not_passed(result):
    """The gates that did not pass, by case."""
    found = {
        case: {name: gate["result"] for name, gate in card["gates"].items() if gate["result"] != "pass"}
        for case, card in result.cards.items()
    }
    return {case: gates for case, gates in found.items() if gates}


def trials(result):
    return {trial["name"]: trial for card in result.cards.values() for trial in card["trials"]}


def reasons(result, case, gate):
    return "\n".join(result.cards[case]["gates"][gate]["reasons"])
