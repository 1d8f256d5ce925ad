"""Holds the source to the rules that ARCHITECTURE.md gives for its tree."""

import re

from support.harness import ROOT

SOURCES = {
    str(path.relative_to(ROOT)): path.read_text()
    for top in ("src", "agents")
    for path in sorted((ROOT / top).rglob("*"))
    if path.suffix in (".c", ".h", ".S", ".d", ".cmake")
}
LAYERS = re.findall(r"^\| `(src/\w+)` \|", (ROOT / "ARCHITECTURE.md").read_text(), re.M)
LANGUAGES = sorted(path.name for path in (ROOT / "src/languages").iterdir() if path.is_dir())
# Beside a language's own name, the words that give away knowledge of its runtime.
RUNTIME_WORDS = {"java": ["jvm", "hotspot"], "php": ["zend"], "python": ["cpython"], "go": ["golang", "cgo", "goroutine"]}
X86_WORDS = re.compile(r"x86|amd64|i386|ia32|zydis|[re]([abcd]x|[sd]i|[bs]p)|b[px]|[xyz]mm\d*|int3|endbr\d*|rdtscp?")
COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.S)


def includes():
    for name, text in SOURCES.items():
        for header in re.findall(r'^#include "(.*)"', text, re.M):
            found = header if header.startswith("agents/") else f"src/{header}"
            if found in SOURCES:  # the rest are made by the build
                yield name, found


def layer_of(name):
    return LAYERS.index("/".join(name.split("/")[:2]))


def language_of(name):
    return next((language for language in LANGUAGES if name.startswith(f"src/languages/{language}/")), None)


def is_agent(name):
    return name.startswith("agents/") or name.startswith(f"src/languages/{language_of(name)}/agent/")


def code_of(text):
    """Without comments and messages, which may give examples. Literals of one word stay."""
    return COMMENT_OR_LITERAL.sub(lambda found: found[0] if re.fullmatch(r'"\S+"', found[0]) else " ", text)


def words_in(code):
    return {word.lower() for word in re.findall(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*", code)}


def test_the_table_has_every_folder():
    assert sorted(LAYERS) == sorted(f"src/{path.name}" for path in (ROOT / "src").iterdir())


def test_a_folder_uses_only_those_before_it():
    pairs = [(name, header) for name, header in includes() if not is_agent(name)]
    assert len(pairs) > 1000
    assert [pair for pair in pairs if is_agent(pair[1]) or layer_of(pair[1]) > layer_of(pair[0])] == []


def test_agents_include_only_the_shared_layouts():
    def may_include(name, header):
        own = f"src/languages/{language_of(name)}"
        return header.startswith(("src/abi/", f"{own}/abi/")) or is_agent(name) and header.startswith(("agents/", f"{own}/agent/"))

    pairs = [pair for pair in includes() if is_agent(pair[0]) or "/abi/" in pair[0]]
    assert len(pairs) > 50
    assert [pair for pair in pairs if not may_include(*pair)] == []


def test_only_its_own_folder_knows_a_language():
    assert [pair for pair in includes() if language_of(pair[1]) not in (None, language_of(pair[0]))] == []
    found = []
    for name, text in SOURCES.items():
        code = code_of(text)
        words = words_in(code)
        for language in LANGUAGES:
            telling = {language, *RUNTIME_WORDS.get(language, ())}
            # `go` is a verb too, as in go_to_caller.
            named = words & telling - {"go"} | {*re.findall(rf'\b(?:is_|STACK_)(?i:{language})\b|"{language}"', code)}
            if named and language_of(name) != language and name != "src/abi/languages.h":
                found.append((name, named))
    assert found == []


def test_only_arch_folders_know_the_processor():
    outside = {name: words_in(code_of(text)) for name, text in SOURCES.items() if "/arch/" not in name}
    assert [(name, word) for name, words in outside.items() for word in words if X86_WORDS.fullmatch(word)] == []
