// The three truths: the API server's, the caches' and the backend's.

// subjectOf gives the object of a row, or else the last one that the drawn rows were about.
function subjectOf(layout, row) {
  for (let i = row.stop; i >= 0; i--) {
    const object = run.objects[layout.stops[i].last.object];
    if (object && revisionAt(object, row.last.n) >= 0) return object;
  }
  return null;
}

const versionName = revision => revision.yaml ? `version ${revision.version ?? '?'}` : 'gone';

function writtenBy(n, goTo) {
  const write = stepNumbered.get(n);
  return write ? [`${run.lanes[write.actor]?.name} at `, button('link', `step ${n}`, () => goTo(n))] : ['the set-up'];
}

function drawStored(object, step, whole, goTo) {
  if (!object) return fill('stored', [element('p', 'faint', 'No object has come up yet.')]);
  const at = revisionAt(object, step.n), now = object.revisions[at];
  const name = element('p', 'name', element('b', '', object.name), ` ${[versionName(now), now.state].filter(Boolean).join(', ')}`);
  const {refused} = step;
  if (refused) {
    const why = refused.why && element('p', 'why', `${refused.why} It missed the write by `, ...writtenBy(refused.overtaken, goTo), '.');
    return fill('stored', [name, element('p', 'bad', 'Refused, so nothing changed. It asked for:'), drawDiff(now.yaml, refused.yaml, whole), why]);
  }
  const before = object.revisions[revisionAt(object, now.step - 1)];
  const caption = now.step === step.n ? ['Written in this step:'] : ['Last written by ', ...writtenBy(now.step, goTo), ':'];
  fill('stored', [name, element('p', 'faint', ...caption), drawDiff(before?.yaml, now.yaml, whole)]);
}

// beliefWords says what a cache holds of an object.
function beliefWords(object, lane, n) {
  const believed = beliefAt(object, lane, n), stored = revisionAt(object, n);
  if (isDown(lane, n)) return {state: 'down', words: 'its cache is lost'};
  if (believed === UNWATCHED) return null;
  if (!isStale(object, lane, n)) return {state: 'fresh', words: `✓ ${versionName(object.revisions[stored])}, as the API server has it`};
  if (!exists(object, believed)) return {state: 'stale', words: 'has not heard of it'};
  const missed = object.revisions.slice(believed + 1, stored + 1).map(revision => revision.did);
  const told = missed.length > 3 ? [`${missed.length - 2} writes`, ...missed.slice(-2)] : missed;
  return {state: 'stale', words: `${versionName(object.revisions[believed])}, has not seen: ${told.join('; ')}`};
}

function staleElsewhere(layout, object, lane, n) {
  const names = layout.stale[lane][n] > 0 ? layout.objects.filter(other => other !== object && isStale(other, lane, n)).map(other => other.name) : [];
  return names.length > 0 && {state: 'stale', words: names.slice(0, 3).join(', ') + (names.length > 3 ? ` and ${names.length - 3} more` : '')};
}

// cacheCards puts the processes that believe the same on one card, the stale ones first.
function cacheCards(lanes, beliefOf) {
  const cards = new Map();
  for (const lane of lanes) {
    const belief = beliefOf(lane);
    if (!belief) continue;
    if (!cards.has(belief.words)) cards.set(belief.words, {...belief, names: []});
    cards.get(belief.words).names.push(run.lanes[lane].name);
  }
  return [...cards.values()].sort((a, b) => (a.state === 'fresh') - (b.state === 'fresh')).map(({state, words, names}) =>
    element('div', `cache ${state}`, element('b', '', names.join(', ')),
      element('p', '', state !== 'fresh' && element('b', `tag ${state}`, state.toUpperCase()), ` ${words}`)));
}

// A cache may be up to date and its process still wrong, because the news came while a write was on its way.
function tooLate(object, step, goTo) {
  const {overtaken} = step.refused ?? {};
  const news = overtaken && object?.beliefs?.[step.actor]?.find(([, revision]) => revision >= revisionAt(object, overtaken));
  return news && news[0] < step.n && element('p', 'why', `The news reached ${run.lanes[step.actor].name} at `,
    button('link', `step ${news[0]}`, () => goTo(news[0])), ', too late for this write.');
}

function drawCaches(layout, object, step, goTo) {
  const cards = cacheCards(Object.keys(object?.beliefs ?? {}), lane => beliefWords(object, lane, step.n));
  const others = cacheCards(run.lanes.keys(), lane => staleElsewhere(layout, object, lane, step.n));
  fill('caches', [
    object && element('p', 'name', element('b', '', object.name)), tooLate(object, step, goTo), ...cards,
    object && cards.length === 0 && element('p', 'faint', 'No process has it in a cache.'),
    others.length > 0 && element('p', 'faint', 'On other objects:'), ...others,
  ]);
}

const MOST_DISKS = 12;

function drawBackend(layout, n) {
  const disks = disksAt(n).filter(disk => !layout.family || layout.family.has(disk.volume)).sort((a, b) => b.changed - a.changed);
  const owners = new Map(run.objects.filter(object => ['pv', 'vsc'].includes(object.kind)).map(pv => [pv.revisions?.[revisionAt(pv, n)]?.volume, pv.name]));
  const wording = {attached: 'attached to', staged: 'staged on', published: 'mounted on'};
  const unowned = disk => run.objects[disk.volume].kind === 'snapshot' ? 'no content names it' : 'no PV names it';
  const facts = disk => [disk.size, disk.fileSystem && `file system ${disk.fileSystem}`, disk.origin].filter(Boolean).join(', ');
  const cards = disks.slice(0, MOST_DISKS).map(disk => element('div', `disk ${disk.state} ${disk.changed === n ? 'changed' : ''}`,
    element('p', '', element('b', '', run.objects[disk.volume].name), disk.state !== 'created' && ` ${disk.state}`, ' ',
      owners.has(disk.volume) ? element('span', 'faint', owners.get(disk.volume)) : disk.state !== 'deleted' && element('span', 'bad', unowned(disk))),
    facts(disk) && element('p', 'faint', facts(disk)),
    ...disk.uses.map(use => Object.assign(element('p', '', `${wording[use.op] ?? use.op} ${use.node}`), {title: use.path})),
    disk.uses.length === 0 && disk.state === 'created' && element('p', 'faint', 'not attached or mounted')));
  fill('backend', [
    ...cards,
    disks.length > MOST_DISKS && element('p', 'faint', `and ${disks.length - MOST_DISKS} more: filter by object to see one`),
    disks.length === 0 && element('p', 'faint', backendSteps.length ? 'No disks.' : 'No backend reported anything in this run.'),
  ]);
}

