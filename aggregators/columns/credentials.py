"""How a credential is known: by its name, or by its shape. Each regex suits both Python and Polars."""

HIDDEN = "(hidden)"

#: What marks a field or a parameter as a credential: within its name, and as a whole word of it.
_PARTS = (
    "cookie|authori[sz]ation|passw|passphrase|passcode|pwd|pswd|secret|token|session|sessid|jwt|signature|credential|[cx]srf"
    "|bearer|assertion|oidc|saml(?:re|art)|verifier|kennwort|contrase(?:n|%C3%B1)a|mot[-_]?de[-_]?passe"
    "|(?:api|access|private|auth|app|subscription|functions|licen[cs]e|activation|client|master|consumer|signing"
    "|encryption|reset|stream)[-_.]?key"
    "|(?:auth|access|activation|verif(?:y|ication)|confirm(?:ation)?|reset|recovery|security|login|sms|otp|[m2]fa"
    "|oob)[-_.]?code"
)
_WORDS = (
    "auth|authentication|sid|sess|t?otp|sig|hmac|cv[cv]|x[-_]key|senha"
    "|(?:new|old|user|admin|login|confirm|current|db)?(?:pass|ps?w)"
)
#: As `[\w.-]*`, but with all beyond ASCII taken for letters, which compiles many times faster.
_LETTERS = r"[^\x00-,/:-@\[-^`{-\x7f]*"
#: A word ends at punctuation or a digit, or as in `newPass` and `passHash`.
SECRET_NAME = (
    f"(?:{_LETTERS}(?i:{_PARTS}){_LETTERS}"
    f"|(?:(?:{_LETTERS}[-_.])?(?i:{_WORDS})|{_LETTERS}[a-z0-9](?:Pass|Pw|Auth|Otp|OTP))"
    f"(?:(?:[-_.0-9]|[A-Z][a-z]){_LETTERS})?)"
)

_BASE64 = "[A-Za-z0-9_-]"
_ALPHANUMERIC = "[A-Za-z0-9]"
#: Keys whose issuers mark them, so that scanners can find them.
_ISSUED = (
    f"[rs]k_(?:live|test)_{_ALPHANUMERIC}{{10,}}",  # Stripe
    f"(?:whsec_|sk-|gh[oprsu]_|hf_|npm_|shp(?:at|ca|ss)_|dop_v1_){_ALPHANUMERIC}{{20,}}",
    f"(?:sk-(?:proj|svcacct|ant-api[0-9]+)-|github_pat_|glpat-|pypi-AgE|AIza|GOCSPX-|ya29\\.){_BASE64}{{20,}}",
    f"xox[abeprs]-[0-9]{_BASE64}{{10,}}",  # Slack
    f"SG\\.{_BASE64}{{16,}}\\.{_BASE64}{{16,}}",  # SendGrid
    f"A[KS]IA[A-Z0-9]{{16,}}|(?:LTAI|AKID){_ALPHANUMERIC}{{16,}}",  # AWS, Aliyun and Tencent
)
_ESCAPE = "%(?:25)?[0-9A-Fa-f]{2}"
#: In a URL, these parameters are secrets too.
SECRET_IN_A_URL = "(?i:key|code|ticket|pin)"
#: What begins a parameter, and its value, in a URL that is itself a value, however deep.
ENCODED_START, ENCODED_EQUALS = "%(?:25)*(?:2[36]|3[BFbf])", "%(?:25)*3[Dd]"
_ACTION = (
    "(?i:(?:password[-_]?)?reset(?:[-_]?password)?|(?:verify|confirm)[-_]?email|verify|activate|magic[-_]?link|invite"
    "|(?:access[-_]?|auth[-_]?)?token|api[-_/]?key|unsubscribe)"
)
_SLASH = "(?:/|%(?:25)*2[Ff])"
#: Secrets in a path, or in any text that may hold one. The two groups are the text before a secret and after it.
SECRETS = (
    # A JWT, signed or encrypted. The count of its parts keeps an extension after it from being taken too.
    rf"()eyJ{_BASE64}{{8,}}\.(?:{_BASE64}*\.{_BASE64}{{16,}}\.{_BASE64}+\.{_BASE64}{{16,}}"
    rf"|{_BASE64}+\.{_BASE64}{{16,}}|eyJ{_BASE64}+(?:\.{_BASE64}*)?)()",
    f"(^|[^A-Za-z0-9]|{_ESCAPE})(?:{'|'.join(_ISSUED)})()",
    # Telegram's bots, and Slack's and Discord's webhooks
    f"(/bot[0-9]{{6,}}(?::|%3[Aa])|/services/T[A-Z0-9]+/B[A-Z0-9]+/|/webhooks/[0-9]{{15,}}/){_BASE64}{{20,}}()",
    # An Authorization header's value, copied into a URL
    "(Bearer(?:[ +]|%(?:25)*20))[A-Za-z0-9_.-]{20,}()",
    # A parameter that is part of the path, or of an agent
    f"((?:[/;&~ ]|{ENCODED_START}){SECRET_NAME}(?:=|{ENCODED_EQUALS})"
    f"|(?:[;&]|{ENCODED_START}){SECRET_IN_A_URL}(?:=|{ENCODED_EQUALS}))"
    '(?:[^/;&~%?# "]|%[^2]|%2[^6])+()',
    # The link in a mail: an action, perhaps a user's id, and then a UUID or text too unbroken to be a slug.
    f"({_SLASH}{_ACTION}{_SLASH}(?:{_BASE64}{{1,12}}{_SLASH})?)"
    f"(?:[0-9A-Fa-f]{{8}}(?:-[0-9A-Fa-f]{{4}}){{3}}-[0-9A-Fa-f]{{12}}"
    f'|{_BASE64}*(?:{_ALPHANUMERIC}{{32}}|[A-Z0-9]{_ALPHANUMERIC}{{14}}){_BASE64}*=*)([/?&# "]|{_ESCAPE}|$)',
)


def bounded(pattern: str) -> str:
    """Limits a pattern's runs of letters, or Python's search of one long word would take quadratic time."""
    return pattern.replace(_LETTERS, _LETTERS[:-1] + "{0,80}").replace(f"|{_BASE64}*(", f"|{_BASE64}{{0,80}}(")
