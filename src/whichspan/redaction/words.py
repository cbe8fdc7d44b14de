"""Words too common to give anything away. Hiding each appearance of one would shred ordinary text."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)

# What stands in a field when there is nothing to hide.
PLACEHOLDERS = word_set("none null nil true false undefined n/a unknown redacted hidden omitted")

COMMON = (
    frozenset(MONTHS)
    | PLACEHOLDERS
    | word_set("""
    a about above after again all already also always an and another any are as at be because been before
    being below between both but by can cannot could did do does each either else every for from go had has
    have he hello her here hi him his how i if in into is it its just let me more most much must my need
    needs neither never no not nothing now of off oh ok okay on once one only or other our out over please
    same see she should since so some something still such than thank thanks that the their them then there
    these they this those though through to too under until up us use very was we were what when where
    whether which while who why will with within without would yes yet you your monday tuesday wednesday
    thursday friday saturday sunday today tomorrow yesterday morning evening daily weekly monthly yearly
    annual spring summer autumn winter jan feb mar apr jun jul aug sep oct nov dec sun day accepted active
    allowed approved archived available bad blank blocked canceled cancelled changed closed complete
    completed confirmed connected correct created declined deleted delivered denied disabled done draft
    empty enabled error expired failed failure finished forbidden found inactive incorrect invalid loading
    locked malformed mismatch missing needed negative neutral open optional paid passed pending positive
    processing provided queued ready received refunded rejected removed required reset resolved revoked
    rotated running scheduled sent shipped skipped started stopped succeeded success successful suspended
    timeout unauthorized unavailable unchanged unexpected unset unverified updated valid verified waiting
    warning wrong access account action address admin administrator agent amount anonymous answer api
    application assistant authentication authorization balance basic bearer billing body boolean business
    bytes category client code comment company config contact content cookie country credentials credit
    currency current custom customer data database date debit default demo description details development
    digest document economy email english enterprise example external field file format function general
    global group guest header identity input integer internal invoice item key label language length level
    limit list local localhost location login manager manual member message method mobile model name network
    normal note notes number object order output owner password path payment person personal phone policy
    postgres premium primary private product production profile project public query question read reason
    record redis reference region regular report request response result return review role root sample
    sandbox search secondary secret server service services session settings source staging standard status
    str string subject summary support system team test testing text title token tool total type update user
    username value version write average best big critical excellent fair first free full good great high
    important large last little long low major maximum medium minimum minor new next old poor second short
    small strong urgent weak young black blue bronze brown gold gray green grey orange platinum purple red
    silver white yellow east north south west central home house office park street city state male female
    single married art bill book case chance chase check cook faith grace grant hope joy love mark max min
    page pay price rich rose ray travel air bank hotel store shop sales mr mrs ms miss dr prof sir jr sr ii
    iii al bin da de del der di du el la le st van von
    """)
)
