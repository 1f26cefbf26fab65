"""Corrections in plain messages, and messages that only look like one. A model wrote them, with the rules in view.

Each line has what was said, what was said later, and a question. The figures in the docs come from other sets.
"""


def _cases(text):
    return [tuple(part.strip() for part in line.split("|")) for line in text.strip().splitlines()]


# These make sense only as the speaker's next turn.
AT_ONCE = _cases("""
    I'm allergic to peanuts | I meant cashews | What am I allergic to?
    Our pipeline runs on Azure | actually, we moved to Fabric | Where does our pipeline run?
    The review is on Tuesday | Sorry, Wednesday. | When is the review?
    My flight lands at 6pm | Oops, 7pm | What time does my flight land?
    We need 40 chairs for the reception | make that 55 | How many chairs do we need?
    My favourite tea is oolong | No wait, it's jasmine | What is my favourite tea?
    The invoice total is $1,200 | Correction: $1,250 | What is the invoice total?
    Send the parcel to Mill Road | Scratch that. Use Station Lane. | Where should the parcel go?
    My daughter's name is Kaitlin | *Caitlin | What is my daughter's name?
    The staging port is 8080 | My bad, it's 8443 | Which port does staging use?
    I graduated in 2014 | I misspoke, it was 2015 | When did I graduate?
    Book the table under Patel | Actually, put it under Shah | What name is the table booked under?
    I take the blue line to work | green, not blue | Which line do I take to work?
    The password hint is my first school | Ignore that, it's my first pet | What is the password hint?
    Our standup is at 9:30 | That's wrong, it's at 10:00 | When is our standup?
    I'd like the steak | On second thought, the salmon | Do I want the steak?
    The report is written in French | Sorry, I should have said Spanish | What language is the report in?
    I'm a nurse | Well, actually a midwife | Am I a nurse?
    The warehouse is in Leeds | Hang on, it's Bradford | Where is the warehouse?
    Use tabs for indentation | Never mind, use spaces | What should be used for indentation?
    I paid 300 euros for the bike | I got that wrong. It was 350. | How much did I pay for the bike?
    I use a fine grind | I said fine but it's really medium | What grind do I use?
    I'm in the Eastern time zone | Central, not Eastern. Sorry. | What time zone am I in?
    My commute takes 20 minutes | More like 35 if I'm honest | How long is my commute?
    Meine Wohnung ist in Bonn | Ich meinte Köln | Wo ist meine Wohnung?
    La cita con el dentista es el lunes | Perdón, quise decir el martes | ¿Cuándo es la cita con el dentista?
""")
# These hold days later, in another conversation.
LATER = _cases("""
    Our pipeline runs on Azure | actually, we moved to Fabric | Where does our pipeline run?
    We host the website on Netlify | We've migrated from Netlify to Vercel | Where is the website hosted?
    I live in Lisbon | I live in Porto now | Where do I live?
    I work at Initech | I left Initech and joined Globex | Where do I work?
    I drive a Corolla | Sold the Corolla last week, I have a Leaf these days | What do I drive?
    The launch is on March 3 | The launch has been pushed to April 12 | When is the launch?
    My rent is $900 a month | The landlord raised my rent to $1,050 | How much is my rent?
    I'm vegetarian | I'm not vegetarian anymore | Am I vegetarian?
    My manager is Priya | Tomas took over from Priya | Who is my manager?
    We keep the orders in MySQL | We replaced MySQL with Postgres | Which database holds the orders?
    I go swimming every morning | I stopped swimming, I cycle instead | What do I do every morning?
    My phone number is 555-0101 | My new number is 555-0199 | What is my phone number?
    The team has 6 engineers | We're up to 9 engineers | How many engineers does the team have?
    My favourite food is pizza | My favourite food is ramen | What is my favourite food?
    The API answers in 300ms | With the cache the API takes 180ms, can you help me go lower? | How fast is the API?
    I write my notes in Notion | Notion got too slow so I switched to Obsidian | Where do I write my notes?
    My dentist appointment is on Monday | The dentist rescheduled it. It's on Thursday. | When is my appointment?
    My email is kim@example.com | Please change my email to kim.lee@example.org | What is my email?
    I take 10mg of lisinopril | My doctor increased the lisinopril to 20mg | What dose of lisinopril do I take?
    I'm learning Italian | I gave up on Italian | Which language am I learning?
    The trip's budget is $2,000 | How do I plan the trip with my new budget of $2,600? | What is the trip's budget?
    My sister lives in Oslo | My sister has moved to Bergen | Where does my sister live?
    I'm allergic to peanuts | Earlier I said peanuts but I meant cashews | What am I allergic to?
    The wifi network is called Attic | I renamed it to Burrow | What is the wifi network called?
    I drink coffee at breakfast | I used to drink coffee, but now it's green tea | What do I have at breakfast?
    We deploy with Jenkins | Jenkins is gone, everything goes through Buildkite | What do we deploy with?
    our pipeline runs on azure | we moved to fabric | where does our pipeline run
    I live in Boston | I moved to Austin | Where do I live?
    We send our newsletter with Mailchimp | we switched to Sendly | What do we send our newsletter with?
    Our standup happens on Zoom | We moved to Huddles | Where does our standup happen?
    I bank with Barclays | I switched to Monzo | Who do I bank with?
    We keep the orders in Postgres | We are switching from Postgres to MySQL next month | Where do we keep orders?
    My manager is Priya | My new manager is Tomas | Who is my manager?
    I have a dog | I don't have a dog | Do I have a dog?
    My mother lives in Cork | Mum has moved to Galway | Where does my mother live?
    My piano lesson is on Thursdays | Piano is on Saturdays this term | Which day is my piano lesson?
    I'm training for a marathon | Change of plans: a triathlon instead of the marathon | What am I training for?
""")
# These retire nothing, whether they come at once or later.
LOOKALIKES = _cases("""
    I'm allergic to peanuts | Actually, I'm also allergic to shellfish | What am I allergic to?
    I speak German | I speak Dutch too | Do I speak German?
    Our pipeline runs on Azure | Should we move the pipeline to Fabric? | Where does our pipeline run?
    Our pipeline runs on Azure | We thought about moving to Fabric but decided against it | Where does our pipeline run?
    Our pipeline runs on Azure | We were going to switch to Fabric. That fell through. | Where does our pipeline run?
    Our pipeline runs on Azure | The marketing team moved their pipeline to Fabric | Where does our pipeline run?
    I live in Lisbon | Actually, my brother moved to Porto | Where do I live?
    I live in Lisbon | Actually, I love it here | Where do I live?
    I live in Lisbon | If I moved to Porto, would the rent be lower? | Where do I live?
    I live in Lisbon | Tom lives in Porto now | Where do I live?
    My sister lives in Oslo | I moved to Bergen | Where does my sister live?
    I drive a Corolla | My neighbour sold her Corolla | What do I drive?
    I drive a Corolla | I still drive the Corolla | What do I drive?
    I work at Initech | I almost left Initech for Globex | Where do I work?
    The honeymoon is in Madeira | At 2am I nearly swapped the honeymoon to Iceland | Where is the honeymoon?
    My mobile is 555-0101 | My daughter may call you. Her mobile is 555-0177 | What is my mobile?
    I work at Initech | I haven't changed jobs, Globex never called back | Where do I work?
    The launch is on March 3 | Has the launch moved to April 12? | When is the launch?
    The launch is on March 3 | The launch might slip to April 12 | When is the launch?
    Order 1842 costs $40 | Order 1843 costs $55 | How much does order 1842 cost?
    Ticket 17 took 3 days to close | Ticket 18 took 5 days to close | How long do tickets take to close?
    I spent $4 on coffee today | I spent $6 on coffee today | How much did I spend on coffee?
    My rent is $900 a month | Sorry, can you repeat that? | How much is my rent?
    My rent is $900 a month | Actually, what's the weather in Rome? | How much is my rent?
    I have a dog named Rex | We got another dog, Bella | What is my dog's name?
    I use Vim for editing | Sorry for the late reply, I was in meetings all day | What do I use for editing?
    I use Vim for editing | No problem, thanks | What do I use for editing?
    We keep the orders in MySQL | We added Redis for caching | Which database holds the orders?
    My car insurance is 640 a year | My home insurance is 210 a year | How much is my car insurance?
    My birthday is on 2 April | Lena's birthday is on 19 October | When is my birthday?
    I keep the thermostat at 19 | I changed the batteries in the thermostat | What is my thermostat set to?
    My address is 12 Oak Street and my phone is 555-1234 | Correction: the phone is 555-4321 | What is my address?
    My manager is Priya | Priya moved the standup to 10am | Who is my manager?
""")
SMALL_TALK = [
    "Can you suggest a name for a houseplant?",
    "Thanks, that was helpful",
    "What is the capital of Peru?",
    "It has been raining all week",
    "Write me a short poem about autumn",
    "I watched a documentary about whales",
]
