// The current view, its encoding in the URL, and the controls that change it.

const PLAY_MILLIS = 1200;
const defaults = {detail: 'watches', object: '', process: '', finding: 0, setup: false};
let view, layout, current, player, urlTimer, zoom = 1;

function readURL() {
  const given = new URLSearchParams(location.hash.slice(1));
  const known = (name, items) => items.some(item => item.name === given.get(name)) ? given.get(name) : '';
  const finding = given.size === 0 ? Number(run.atFinding) : Number(given.get('finding'));
  view = {
    detail: Object.hasOwn(levels, given.get('detail')) ? given.get('detail') : defaults.detail,
    object: known('object', run.objects), process: known('process', run.lanes),
    finding: run.findings[finding - 1] ? finding : 0, setup: given.has('setup'),
  };
  layout = arrange(view);
  const asked = Number(given.get('step')), lastCause = layout.causes.at(-1);
  if (stepNumbered.has(asked)) goTo(asked);
  else if (lastCause) goTo(lastCause);
  else show(stopAt(layout, view.finding || run.failure ? lastNumber : asked || 0));
}

// writeURL is debounced, because browsers limit how often a page may change its URL.
function writeURL() {
  clearTimeout(urlTimer);
  urlTimer = setTimeout(() => {
    const changed = Object.keys(defaults).filter(name => view[name] !== defaults[name]).map(name => [name, view[name]]);
    history.replaceState(null, '', `#${new URLSearchParams([['step', current?.last.n ?? 0], ...changed])}`);
  }, 150);
}

function show(row) {
  current = row;
  for (const name of ['detail', 'object', 'process', 'finding']) byId(name).value = view[name];
  byId('setup').checked = view.setup;
  Object.assign(byId('slider'), {max: Math.max(0, layout.stops.length - 1), value: row?.stop ?? 0});
  drawVerdict(run.findings[view.finding - 1], goTo);
  drawLanes(layout, row, name => change({process: view.process === name ? '' : name}));
  if (row) {
    const object = objectOf(layout, row);
    reveal(row);
    drawDetails(layout, row, goTo);
    drawStored(object, row.last, byId('whole').checked, goTo);
    drawCaches(layout, object, row.last, goTo);
    drawBackend(layout, row.last.n);
  } else {
    for (const id of ['log', 'stored', 'caches', 'backend']) fill(id, []);
    fill('description', ['No step matches these filters.']);
  }
  drawRows(layout, row, show);
  writeURL();
}

// goTo shows the state just after one step, even if the filters would hide the step or merge it with later ones.
function goTo(n) {
  if (stopAt(layout, n)?.last.n !== n) layout = arrange(Object.assign(view, {pinned: n}));
  show(stopAt(layout, n));
}

function change(changes) {
  const n = current?.last.n ?? 0;
  layout = arrange(Object.assign(view, changes, {pinned: 0}));
  show(stopAt(layout, changes.finding ? layout.causes.at(-1) ?? lastNumber : n));
}

function move(count) {
  if (current) show(layout.stops[Math.max(0, Math.min(layout.stops.length - 1, current.stop + count))]);
}

function seek(direction, wanted) {
  for (let i = (current?.stop ?? 0) + direction; layout.stops[i]; i += direction) {
    if (wanted(layout.stops[i])) return show(layout.stops[i]);
  }
}

function togglePlay() {
  const atEnd = () => current === layout.stops.at(-1);
  if (!player && atEnd()) move(-Infinity);
  player = player ? clearInterval(player) : setInterval(() => { move(1); if (atEnd()) togglePlay(); }, PLAY_MILLIS);
  byId('play').textContent = player ? 'Pause' : 'Play';
}

function toggleTheme() {
  const {dataset} = document.documentElement;
  const dark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  dataset.theme = dark ? 'light' : 'dark';
}

function resize(factor) {
  zoom = Math.max(0.6, Math.min(2, zoom * factor));
  document.documentElement.style.setProperty('--zoom', zoom);
  show(current);
}

const isComment = row => row.last.kind === 'comment';
// Presentation remotes send PageUp and PageDown.
const keys = {
  ArrowRight: () => move(1), ArrowDown: () => move(1), PageDown: () => move(1),
  ArrowLeft: () => move(-1), ArrowUp: () => move(-1), PageUp: () => move(-1),
  Home: () => move(-Infinity), End: () => move(Infinity), ' ': togglePlay, t: toggleTheme,
  ']': () => seek(1, isComment), '[': () => seek(-1, isComment),
  n: () => seek(1, row => row.cause), p: () => seek(-1, row => row.cause),
  '+': () => resize(1.1), '=': () => resize(1.1), '-': () => resize(1 / 1.1),
};

function fillMenus() {
  const onDisk = new Set(backendSteps.flatMap(step => step.effects.map(effect => effect.volume)));
  const names = run.objects.filter((object, index) => object.revisions || onDisk.has(index)).map(object => object.name).sort();
  for (const name of names) byId('object').add(new Option(name, name));
  for (const {name} of run.lanes) byId('process').add(new Option(name, name));
  byId('finding').add(new Option(`Findings (${run.findings.length})`, 0));
  run.findings.forEach((finding, i) => byId('finding').add(new Option(`${i + 1}. ${finding.check}`, i + 1)));
  byId('finding').hidden = run.findings.length === 0;
}

function listen() {
  for (const name of ['detail', 'object', 'process']) byId(name).onchange = ({target}) => change({[name]: target.value});
  byId('finding').onchange = ({target}) => change({finding: Number(target.value)});
  byId('setup').onchange = ({target}) => change({setup: target.checked});
  byId('whole').onchange = () => show(current);
  byId('slider').oninput = ({target}) => show(layout.stops[target.value]);
  byId('back').onclick = () => move(-1);
  byId('forward').onclick = () => move(1);
  byId('play').onclick = togglePlay;
  byId('theme').onclick = toggleTheme;
  byId('scroller').onscroll = () => drawRows(layout, current, show);
  addEventListener('resize', () => show(current));
  addEventListener('hashchange', readURL);
  addEventListener('keydown', event => {
    // A control that has the focus keeps the keys that it needs. All other keys go to the page.
    const own = event.target.matches?.('select') ? ['ArrowUp', 'ArrowDown', ' '].includes(event.key) :
      event.key === ' ' && event.target.matches?.('button, [type=checkbox]');
    if (own || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    keys[event.key]();
  });
}

fillMenus();
listen();
readURL();
document.body.dataset.ready = 'true';
