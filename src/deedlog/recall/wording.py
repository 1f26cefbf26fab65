"""The words by which people correct themselves, report a change, or only seem to.

Phrases are in lower case, without accents or apostrophes. "^" stands for the start of a clause, and "$" for its end.
They are English, with the commonest of German, Spanish, French, Portuguese and Italian. The index marks the messages
that have a cue, so raise its LAYOUT when a cue is added. Each list is also a feature of `phrasing.py`.
"""

import re
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import product

from deedlog.recall.terms import stem, unaccented, word_set

_Tree = dict[str, "_Tree"]
_END = ""

_TOKEN = re.compile(r"\w+|,")
# As in "the fitting's on Monday". The phrases have "its" and "thats".
_IS = re.compile(
    r"(?<!\bit)(?<!\bthat)(?<!\blet)(?<!\bhe)(?<!\bshe)['\u2019]s(?= (?:on|at|in|an?|the|my|our|been|now)\b| \d)"
)
_APOSTROPHES = str.maketrans("", "", "'\u2019")


def tokens(text: str) -> list[str]:
    """A text's words and commas, as phrases are matched against them."""
    return ["^", *_TOKEN.findall(_IS.sub(" is", unaccented(text).casefold()).translate(_APOSTROPHES)), "$"]


class Phrases:
    """A set of phrases, given with "|" between them. "a/b c" stands for both "a c" and "b c"."""

    def __init__(self, *phrases: str) -> None:
        self.text = "|".join(phrases)

    @cached_property
    def _tree(self) -> _Tree:
        tree: _Tree = {}
        for phrase in self.text.split("|"):
            for spelling in product(*(each.split("/") for each in phrase.split())):
                reduce(lambda node, word: node.setdefault(word, {}), (*spelling, _END), tree)
        return tree

    def find(self, words: Sequence[str]) -> range | None:
        """The places of the longest phrase that begins first."""
        if (tree := self._tree).keys().isdisjoint(words):
            return None
        for start, word in enumerate(words):
            if node := tree.get(word):
                found, stop = None, start + 1
                while node:
                    found = range(start, stop) if _END in node else found
                    node, stop = node.get(words[stop]) if stop < len(words) else None, stop + 1
                if found:
                    return found
        return None


# The speaker takes back what they have said.
REPAIRS = Phrases("""
    ^/,/i/we/actually/sorry meant | correction | to correct | correct that/myself | typo
    | misspoke/mistyped/misread/misremembered/miscounted/miscalculated | misstated/mispoke/misheard/misspelled/mistaken
    | my mistake/bad/error | was/is/thats a/an mistake/error | on reflection | ^ not anymore | ^ not any more
    | scratch/scrap/strike/forget/ignore/disregard/cancel that/this/what/it | disregard
    | ignore/forget my/the last/earlier/previous | never mind | nevermind | take that/it back | take back | retract
    | make that | ^ more like | ^ or rather | rather $/, | should have said/written/typed/been
    | shouldve said | should read/say | it/that should be | was/is/thats/its/im/were wrong/incorrect
    | got/had that/it/them wrong/backwards/mixed/confused | the wrong | ^ wrong
    | thats/its not right/correct/true | mixed up
    | mixed them/those/it up | mix up | i lied | tell a lie | second thought/thoughts
    | change/changed of/my/our plan/plans/mind/minds/heart | ^/, turns/turned out | ^ it turns/turned out
    | ^/earlier i said | ^ edit/erratum | no wait | wait no
    | no/wait , wait/no | ich meinte | meinte ich | korrektur | vertan/vertippt/geirrt/quatsch | quise/queria decir
    | me equivoque | mejor dicho | correccion | voulais dire | suis trompe/trompee | rectification | quis dizer
    | me enganei | volevo dire | intendevo | sono sbagliato/sbagliata
""")
# These open a repair, and as often a remark that takes nothing back.
HESITATIONS = Phrases("""
    actually | i mean | sorry/sry/apologies | ^ no ,/its/it/thats/i/im/we/the/$/sorry
    | ^ nope/nah/wait/hmm/hm/er/erm/um/ugh/ah/argh/update/updated | oh/ok/but no/wait | oops/whoops | hang/hold on
    | your pardon | pardon/excuse/forgive me | in fact | to clarify | to be clear/precise/exact
    | technically | clarification | , not | double checked | just checked | rechecked
    | ^ nein/doch | eigentlich | entschuldigung | perdon/perdona
    | en realidad | pardon/desole/desolee | en fait | ^ non/nao | ah non | na verdade | desculpa/desculpe | anzi/scusa
""")
# Something is over.
ENDINGS = Phrases("""
    no longer | ^/, no more | anymore | any more/longer | used to | stopped/quit/resigned/retired/sold/cancelled
    | canceled/dropped/ditched/dumped/abandoned/scrapped
    | removed/deleted/discontinued/decommissioned/deprecated/closed
    | divorced/died/expired/ended/uninstalled/axed/killed/finished/completed | gave/given up | got/gotten rid
    | broke up | split up | called off | shut down | passed away | stepped down | my/our old
    | gone/went/grown/grew off/out | i/we/ive/weve/have/has/she/he left/shut | done with
    | is/are/its/thats gone/off/over/dead/outdated/obsolete | out of date | not happening | lost interest | stop using
    | ^/please remove/drop/cancel/delete | take/cross it/that off | nicht/kein/keine mehr
    | aufgehort/gekundigt/abgesagt | ya no | deje/dejamos de | cancelado/cancelada | annule/annulee/arrete | nao mais
    | non piu
""")
# Something has taken another value.
CHANGES = Phrases("""
    moved/relocated/switched/changed/migrated/replaced/swapped/renamed/upgraded/downgraded/updated
    | rescheduled/postponed/delayed/pushed/bumped/shifted/extended
    | shortened/raised/lowered/increased/decreased/reduced
    | revised/adjusted/transferred/promoted/converted/ported/rewrote
    | rewritten/reverted/reassigned/upped/doubled/halved | traded/transitioned/rebranded/slipped/rebooked/corrected
    | amended/superseded/renegotiated/became/rose/risen
    | grew/grown/improved/jumped/climbed/fell/cut/trimmed/expanded/scaled/brought/dropped to/from
    | cut/set/put it/them to | ^/,/actually/lets/please make it
    | went/gone/switching/moving/changing/migrating/upgrading from
    | instead | after all $/, | took/taken/takes over
    | went/gone/is/are/its/im/were up/down/back | ended up | handed over/it/in | reschedule
    | switch/change/move/update/revert/rename/replace/bump/raise/push/swap to/it/us/my/our/the/that | from now/here on
    | going forward | umgezogen/gewechselt/geandert/verschoben/umgestellt/stattdessen/erhoht
    | mude/mudamos/mudado/cambie/cambiamos/cambiado/cambio | en vez/lugar | demenage/reporte/remplace | au lieu
    | avons/jai/a change | mudei/mudou/troquei/trocamos | cambiato/trasferito/trasferita/spostato
""")
# The speaker tells how things stand, as if they had stood otherwise before.
UPDATES = Phrases("""
    now/nowadays/currently/lately/recently/already/new/newest/latest/since/again | these days | as of | at present
    | at the moment | this week/month/year | so far | up/down to | reached/started/joined/got/bought/decided
    | switching/moving/changing/migrating/replacing/upgrading | settled on | go/going/went with | lets use/go/do
    | final | jetzt/inzwischen/mittlerweile/seit/neue/neuer/neues/nun | ahora/desde/nuevo/nueva
    | maintenant/desormais/depuis | nouveau/nouvelle | agora/novo/nova | adesso/ora/nuovo/nuova
""")

ADDITIONS = Phrases("""
    also/additionally/another/alongside/besides/additional/added/add | as well | in addition | too $/,/now | on top of
    | a second | ^ plus | auch/ausserdem/zusatzlich | tambien/ademas | aussi/egalement | tambem/anche
""")
# What is only supposed, wished for, or reported by way of contrast.
SUPPOSITIONS = Phrases("""
    if/suppose/supposing/imagine/hypothetically/might/maybe/probably/perhaps/whether/unless/someday/wish
    | would/could/wouldve | i/we/it may | id be/have/rather/love/prefer
    | almost/nearly/tempted/toyed/toying/considered/considering/contemplated/debated
    | debating/wondered/wondering/curious/evaluating/evaluated/proposed/suggested/hoping/hoped | one day
    | think/thinking/thought/talked/talking about/of | looked/looking into
    | were/are/was/im/been looking at
    | was/were going/planning/about/supposed to | was/were moving/switching
    | plan/planned/planning/want/wanted/wants to | meant to ask/thank/mention/add/tell
    | wenn/falls/vielleicht/wurde/uberlegt | quizas/quiza | peut etre | talvez/forse
""")
NEGATIONS = word_set("not never wont dont didnt havent hasnt cant cannot isnt arent")
# Of the updates, these set the present against the past.
PRESENT = Phrases("now/nowadays/jetzt/inzwischen/ahora/maintenant/agora/adesso | these days | as of")
# Whoever is named before these is the new value, and not someone whom the clause is about.
SUCCESSIONS = Phrases("""
    took/taken/takes/taking over | replaces/succeeds/succeeded | is/became my/our/the | has replaced
""")
REPORTS = Phrases("says/reckons/shows | tells/told me/us | is/are/theyre saying")
# A change that is asked for is as good as made.
REQUESTS = Phrases("""
    want/need/like to change/update/correct/amend/reschedule | please change/update/correct/move/switch
    | can/could/would you change/update/correct/amend/reschedule/rename
""")
# Things stay as they were, whatever else the message has said.
CONTINUATIONS = Phrases("""
    decided against/not | fell/fallen through | never/didnt happened/happen/did | as planned | sticking/stick with
    | stays/stayed/staying put/on/where | unchanged | no change/changes
    | not/never/nothing/havent/hasnt/didnt/wont/arent/isnt moved/move/moving
    | not/never/nothing/havent/hasnt/didnt/wont/arent/isnt switched/switch/switching
    | not/never/nothing/havent/hasnt/didnt/wont/arent/isnt changed/change/changing | nothing has changed
    | dropped/scrapped/shelved/abandoned/cancelled/canceled the/that/this/our idea/plan/plans/move
    | idea/plan/move/migration/switch was/is/got dropped/scrapped/shelved/abandoned/cancelled/canceled/off | so no $
    | decided to stay/stick/keep | talked me/us out | just/only kidding/joking | bleibt/bleiben
""")
# A change that is yet to come, and may so be called off.
PLANS = Phrases("will/ill/soon/next/switching/moving/changing/migrating/replacing/upgrading | going to")
AGREEMENTS = Phrases("""
    still/remains/stays | is/was/thats/youre right/correct/fine | weiterhin | immer noch | todavia/toujours
""")
# What happened once, on one day, stays true.
OCCASIONS = Phrases("""
    yesterday/today/tonight/ago | this morning/afternoon/evening | last night/week/weekend
    | spent/ate/walked/watched/visited/saw/went/bought/ordered/took/met/attended/grabbed
""")

PEOPLE = word_set("""
    mother mom mum father dad parents parent sister brother sibling son daughter kid kids child children wife husband
    partner spouse girlfriend boyfriend fiance fiancee ex friend friends buddy mate roommate flatmate neighbour
    neighbor neighbours neighbors colleague colleagues coworker coworkers teammate boss cousin aunt uncle niece nephew
    grandma grandmother grandpa grandfather client competitor competitors someone somebody dog cat
""")
OTHERS = word_set("he she they hes shes theyre theyve his her their")
SELF = {"i": "i", "im": "i", "ive": "i", "ill": "i", "my": "i", "me": "i"} | dict.fromkeys(
    ("we", "weve", "our", "us"), "we"
)
# Words that two statements can share without being about the same thing.
_LIGHT_WORDS = word_set("""
    get go make take need want like think know see say tell thing things time way good great really well lot bit one
    please thanks thank help sure ok okay yes yeah oh hey hi let try look feel come put keep use even right little
    something anything everything today day last next back around love nice awesome cool wow said told im ive dont
    thats weve btw fyi honestly though mean more less whole always never only first recommend suggest advice advise
    name favourite favorite pm mr mrs dr
""")
LIGHT_STEMS = frozenset(map(stem, _LIGHT_WORDS))
