"""The faults of `misleading_apps`. A full load gets every one of them right."""

import attrs


@attrs.frozen
class Fault:
    """What happens on the pages that have the fault. `{n}` in a text is the page's number."""

    script: str = ""  # see fault() in misleading_app.js
    shows: str = ""  # in a full load, as HTML
    others_show: str = ""
    lacks_note: bool = False
    status: int = 200
    headers: dict = attrs.Factory(dict)
    head: str = ""  # added to the document
    browsers_only: bool = False  # of `head`
    document: str = ""  # in place of the app
    moves: bool = False  # to another boat's URL
    release: bool = False  # the site changes when this page is first asked for
    alternate: bool = False  # "every page" is every second one: it shows on the pages between


def _stale(step):
    return Fault(f'on("{step}", (boat, next) => moved || next(boat))')


def _says(script, **options):
    """On its pages, `script` calls done() in the end."""
    done = "const done = () => n === current().n && !slot.textContent && say(`Tide table ${n}`)"
    return Fault(f"shown(({{ n }}) => {{ {done}; {script} }})", "<p>Tide table {n}</p>", **options)


def _in_app_call(path):
    """As in apps that have one endpoint for their start, and another for their router."""
    return f'on("load", (page, next) => moved ? get("{path}").catch(() => null) : next(page))'


def _late(step):
    # A real delay would only sometimes fall between the next page's answer and its reading.
    return Fault(
        f"""let late;
        everyShown(({{ n }}) => {{
          const old = late;
          if (old && old.n !== n) sleep(5).then(() => steps.{step}(old));
          late = null;
        }});
        shown((boat) => boat.n === current().n && (late = boat))""",
        alternate=True,
    )


def _lazy_style(sheet, **options):
    return Fault(
        f"""kept.innerHTML = '<p class="{sheet}">Moorings are free in winter.</p>';
        kept.firstChild.hidden = {str(sheet == "show").lower()};
        shown(() => document.head.insertAdjacentHTML(
          "beforeend", '<link rel="stylesheet" href="/{sheet}.css">'))""",
        alternate=True,
        **options,
    )


_WINTER = "<p>Moorings are free in winter.</p>"
_BOX = 'slot.innerHTML = "<div style=height:100px></div>"; const box = slot.firstChild;'
_STATE = '<script type="application/json" id="state">"Sold as lot {n}"</script>'
_READ_STATE = """const state = $("#state"), first = current().n;
    everyShown(({ n }) => state && n === first && say(JSON.parse(state.text)))"""

ROUTER = {
    "no-router": _stale("route"),
    "slow-router": Fault(
        'on("route", async (page, next) => (moved && await sleep(700), next(page)))'
    ),
    "slow-part": Fault(
        'on("berth", (boat, next) => moved ? sleep(700).then(() => next(boat)) : next(boat))'
    ),
    "cleared-slow-part": Fault(
        """on("berth", (boat, next) => {
          $("#berth").replaceChildren();
          moved ? sleep(700).then(() => next(boat)) : next(boat);
        })"""
    ),
    "reloading-router": Fault(
        'on("route", (page, next) => moved ? location.reload() : next(page))'
    ),
    "failed-call": Fault(_in_app_call("/api/broken")),
    "hanging-call": Fault(_in_app_call("/api/hanging")),
    "dropped-call": Fault(_in_app_call("/api/dropped")),
    "error-with-200": Fault(
        """on("load", async (page, next) =>
          moved ? (await get("/api/expired")).boat : next(page))"""
    ),
    "error-on-leaving": Fault(
        'on("log", (boat, next) => { if (moved) $("#chart").remove(); next(boat) })'
    ),
    "error-on-route": Fault(
        'on("note", (boat) => setText("#note", boat.note.trim()))', lacks_note=True, alternate=True
    ),
    "router-redirect": Fault(
        """on("route", ({ n }) => {
          history.replaceState(null, "", PREFIX + (n + MOVED_BY));
          steps.route(current());
        })""",
        moves=True,
    ),
    "script-redirect": Fault(
        'on("route", ({ n }) => location.replace(PREFIX + (n + MOVED_BY)))', moves=True
    ),
    "redirect-at-start": Fault(
        """on("start", ({ n }, next) => {
          history.replaceState(null, "", PREFIX + (n + MOVED_BY));
          next(current());
        })""",
        moves=True,
    ),
}

LEFTOVERS = {
    "appended": Fault('on("log", addLog)'),
    "stale-widget": _stale("berth"),
    "stale-title": _stale("title"),
    "stale-description": _stale("description"),
    "stale-canonical": _stale("canonical"),
    "stale-json-ld": _stale("data"),
    "stale-image": _stale("photo"),
    "stale-link": _stale("link"),
    "missing-field": Fault(
        'on("note", (boat, next) => boat.note && next(boat))', lacks_note=True, alternate=True
    ),
    # The old value is written again, into a new node.
    "merged-state": Fault(
        """const store = {};
        always("render", (boat, next) => next({ ...Object.assign(store, boat) }));
        on("note", (boat, next) => ($("#note").replaceChildren(), next(boat)))""",
        lacks_note=True,
        alternate=True,
    ),
    "late-answer": _late("render"),
    "late-widget": _late("berth"),
    "open-dialog": Fault(
        "shown(({ n }) => kept.innerHTML = `<dialog open>Boat ${n} is for sale.</dialog>`)",
        "<p>Boat {n} is for sale.</p>",
        alternate=True,
    ),
    "scroll-position": Fault(
        """document.body.style.minHeight = "4000px";
        shown(() => scrollTo(0, 2000));
        always("render", (boat, next) => (next(boat), scrollY && say("Back to the top")))""",
        "<p>Back to the top</p>",
        alternate=True,
    ),
    "style-hides": _lazy_style("hide", others_show=_WINTER),
    "style-shows": _lazy_style("show", shows=_WINTER),
    "body-class": Fault(
        """kept.innerHTML = `<style>.wide .tip{display:none}</style>
          <p class="tip">Call the office on channel 12.</p>`;
        shown(() => document.body.classList.add("wide"))""",
        others_show="<p>Call the office on channel 12.</p>",
        alternate=True,
    ),
    "lazy-chunk": Fault(
        """everyShown(() => window.chunk && say(window.chunk));
        shown(() => window.chunk || import("/chunk.js").then(() => say(window.chunk)))""",
        "<p>Compare with other boats</p>",
        alternate=True,
    ),
}

MEMORY = {
    "recently-viewed": Fault(
        """const seen = [];
        shown(() => seen.slice(-3).forEach((name) => say(`You saw ${name}`)));
        everyShown((boat) => seen.push(boat.name))"""
    ),
    # Full loads in one session share their storage too, so the check leaves out these words.
    "recently-viewed-in-storage": Fault(
        """shown(() => localStorage.last && say(`stored:${localStorage.last}`));
        everyShown(({ n }) => localStorage.last = n)"""
    ),
    "visit-counter": Fault(
        "let visits = 0; everyShown(() => visits++); shown(() => say(`Pages seen: ${visits}`))",
        "<p>Pages seen: 1</p>",
    ),
    "sticky-setting": Fault(
        """let sign = "$";
        shown(() => sign = "€");
        everyShown(({ n }) => say(`${sign}${n}`))""",
        "<p>€{n}</p>",
        others_show="<p>${n}</p>",
        alternate=True,
    ),
    "first-visit-only": Fault(
        'shown(() => moved || say("Welcome aboard"))', "<p>Welcome aboard</p>"
    ),
    # The key of these pages is that of the first page that the app showed.
    "wrong-cache-key": Fault(
        """let first;
        everyShown((boat) => first ??= boat);
        on("load", (page, next) => first ?? next(page))"""
    ),
    "wrong-cache-key-of-widget": Fault(
        """let first;
        everyShown((boat) => first ??= boat);
        on("berth", (boat, next) => next(first ?? boat))"""
    ),
}

DOCUMENTS = {
    "inline-state": Fault(_READ_STATE, "<p>Sold as lot {n}</p>", head=_STATE),
    "state-for-browsers": Fault(
        _READ_STATE.replace("#state", "#own-state"),
        "<p>Sold as lot {n}</p>",
        head=_STATE.replace('"state"', '"own-state"'),
        browsers_only=True,
    ),
    "meta-in-document": Fault(head='<meta name="robots" content="noindex">'),
    "other-status": Fault(status=203),
    "app-with-404": Fault(status=404),
    "error-page": Fault(status=410, document="<title>Gone</title><p>Boat {n} was broken up.</p>"),
    "static-page": Fault(document="<title>Boat {n}</title><p>Boat {n} is in the archive.</p>"),
    "http-redirect": Fault(status=301, moves=True),
    "robots-header": Fault(headers={"x-robots-tag": "noindex"}),
    "link-header": Fault(headers={"link": '</de/{n}>; rel="alternate"; hreflang="de"'}),
    "set-cookie": Fault(
        "shown(({ n }) => document.cookie.includes(`offer${n}=`) && say(`Offer ${n}`))",
        "<p>Offer {n}</p>",
        headers={"set-cookie": "offer{n}=1; Path=/"},
    ),
    "new-release": Fault(release=True, head='<meta name="release" content="2">'),
    "new-script-at-old-url": Fault(release=True),
}

LAYOUT = {
    "virtual-list": Fault(
        f"""shown(({{ n }}) => {{ {_BOX}
          new ResizeObserver(([{{ contentRect }}]) => {{
            const rows = Array.from({{ length: contentRect.height / 50 }}, (_, row) => row);
            box.innerHTML = rows.map((row) => `<div>Trip ${{n}}.${{row}}</div>`).join("");
          }}).observe(box);
        }})""",
        "<p>Trip {n}.0 Trip {n}.1</p>",
    ),
    "intersection-observer": _says(
        _BOX + "new IntersectionObserver(([e]) => e.isIntersecting && done()).observe(box)"
    ),
    "resize-observer": _says(_BOX + "new ResizeObserver(done).observe(box)"),
    "bounding-rect": _says(_BOX + "box.getBoundingClientRect().height === 100 && done()"),
    "offset-width": _says(_BOX + "box.offsetWidth > 600 && done()"),
    "computed-style": _says(_BOX + "parseInt(getComputedStyle(box).width) > 600 && done()"),
    "inner-text": _says('$("h1").innerText && done()'),
    "check-visibility": _says('$("h1").checkVisibility() && done()'),
    "element-from-point": _says('document.elementFromPoint(20, 15).closest("nav") && done()'),
    "transition-end": _says(
        _BOX
        + """box.style.transition = "opacity 20ms";
        box.ontransitionend = done;
        requestAnimationFrame(() => requestAnimationFrame(() => box.style.opacity = 0.5))"""
    ),
    "animation-end": _says(
        _BOX + 'box.onanimationend = done; box.style.animation = "fade 20ms"',
    ),
    "web-animation": _says(_BOX + "box.animate({ opacity: [0, 1] }, 20).finished.then(done)"),
    "animation-frame": _says("requestAnimationFrame(() => requestAnimationFrame(done))"),
    "idle-callback": _says("requestIdleCallback(done)"),
    "visibility-state": _says('document.visibilityState === "visible" && done()'),
    "first-paint": _says(
        'new PerformanceObserver(done).observe({ type: "paint", buffered: true })'
    ),
    "container-query": Fault(
        """shown(({ n }) => slot.innerHTML = `<div style="container-type:inline-size">
          <style>.roomy{display:none}@container (width>600px){.roomy{display:block}}</style>
          <p class="roomy">Deck plan ${n}</p></div>`)""",
        "<p>Deck plan {n}</p>",
    ),
    "lazy-frame": Fault(
        'shown(({ n }) => slot.innerHTML = `<iframe loading="lazy" src="/frames/${n}"></iframe>`)',
        '<iframe src="/frames/{n}"></iframe><p>Weather for boat {n}</p>',
    ),
}

GROUPS = {
    "router": ROUTER,
    "leftovers": LEFTOVERS,
    "memory": MEMORY,
    "documents": DOCUMENTS,
    "layout": LAYOUT,
}
FAULTS = {name: fault for group in GROUPS.values() for name, fault in group.items()}
