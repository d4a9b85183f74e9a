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

function cacheLine(lane, classes, ...words) {
  return element('div', `cache ${classes}`, element('b', '', run.lanes[lane].name), element('span', '', ...words));
}

function beliefLine(object, lane, n) {
  const believed = beliefAt(object, lane, n), stored = revisionAt(object, n);
  if (isDown(lane, n)) return cacheLine(lane, 'down', element('b', 'tag', 'DOWN'), ' its cache is lost');
  if (believed === UNWATCHED) return null;
  if (!isStale(object, lane, n)) return cacheLine(lane, '', element('span', 'fresh', `✓ ${versionName(object.revisions[stored])}`));
  const stale = element('b', 'tag stale', 'STALE');
  if (!exists(object, believed)) return cacheLine(lane, 'stale', stale, ' has not heard of it');
  const missed = object.revisions.slice(believed + 1, stored + 1).map(revision => revision.did);
  const told = missed.length > 3 ? [`${missed.length - 2} writes`, ...missed.slice(-2)] : missed;
  return cacheLine(lane, 'stale', stale, ` ${versionName(object.revisions[believed])}, has not seen: ${told.join('; ')}`);
}

// A cache may be up to date and its process still wrong, because the news came while a write was on its way.
function tooLate(object, step, goTo) {
  const {overtaken} = step.refused ?? {};
  const news = overtaken && object?.beliefs?.[step.actor]?.find(([, revision]) => revision >= revisionAt(object, overtaken));
  return news && news[0] < step.n && element('p', 'why', `The news reached ${run.lanes[step.actor].name} at `,
    button('link', `step ${news[0]}`, () => goTo(news[0])), ', too late for this write.');
}

function drawCaches(layout, object, step, goTo) {
  const {n} = step;
  const lines = Object.keys(object?.beliefs ?? {}).map(lane => beliefLine(object, Number(lane), n)).filter(Boolean);
  const others = [...run.lanes.keys()].filter(lane => layout.stale[lane][n] > 0).map(lane => {
    const names = layout.objects.filter(other => other !== object && isStale(other, lane, n)).map(other => other.name);
    const more = names.length > 3 ? ` and ${names.length - 3} more` : '';
    return names.length > 0 && cacheLine(lane, 'stale', names.slice(0, 3).join(', ') + more);
  }).filter(Boolean);
  fill('caches', [
    object && element('p', 'name', element('b', '', object.name)), tooLate(object, step, goTo), ...lines,
    object && lines.length === 0 && element('p', 'faint', 'No process has it in a cache.'),
    others.length > 0 && element('p', 'faint', 'Stale on other objects:'), ...others,
  ]);
}

const MOST_DISKS = 40;

function drawBackend(layout, n) {
  const disks = disksAt(n).filter(disk => !layout.family || layout.family.has(disk.volume)).sort((a, b) => b.changed - a.changed);
  const owners = new Map(run.objects.filter(object => object.kind === 'pv').map(pv => [pv.revisions?.[revisionAt(pv, n)]?.volume, pv.name]));
  const wording = {attached: 'attached to', staged: 'staged on', published: 'mounted on'};
  const cards = disks.slice(0, MOST_DISKS).map(disk => element('div', `disk ${disk.state} ${disk.changed === n ? 'changed' : ''}`,
    element('p', '', element('b', '', run.objects[disk.volume].name), disk.state !== 'created' && ` ${disk.state}`, ' ',
      owners.has(disk.volume) ? element('span', 'faint', owners.get(disk.volume)) : disk.state !== 'deleted' && element('span', 'bad', 'no PV names it')),
    ...[...disk.uses.values()].map(use => Object.assign(element('p', '', `${wording[use.op] ?? use.op} ${use.node}`), {title: use.path})),
    disk.uses.size === 0 && disk.state === 'created' && element('p', 'faint', 'not attached or mounted')));
  fill('backend', [
    ...cards,
    disks.length > MOST_DISKS && element('p', 'faint', `and ${disks.length - MOST_DISKS} more: filter by object to see one`),
    disks.length === 0 && element('p', 'faint', backendSteps.length ? 'No disks.' : 'No backend reported anything in this run.'),
  ]);
}

