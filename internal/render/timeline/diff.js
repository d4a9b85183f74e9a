// Computes and draws the difference between two YAML texts.

// The diff takes quadratic time. Beyond this many pairs of lines, it does not look for the longest common part.
const MAX_PAIRS = 1e6;

function diffLines(before, after) {
  const was = before ? before.split('\n') : [], is = after ? after.split('\n') : [];
  const common = was.length * is.length > MAX_PAIRS ? null : Array.from({length: was.length + 1}, () => new Uint16Array(is.length + 1));
  for (let i = was.length - 1; common && i >= 0; i--) {
    for (let j = is.length - 1; j >= 0; j--) {
      common[i][j] = was[i] === is[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = [];
  for (let i = 0, j = 0; i < was.length || j < is.length;) {
    if (was[i] === is[j]) lines.push({change: '', text: (i++, is[j++])});
    else if (j === is.length || i < was.length && (!common || common[i + 1][j] >= common[i][j + 1])) lines.push({change: 'removed', text: was[i++]});
    else lines.push({change: 'added', text: is[j++]});
  }
  return lines;
}

// changesInContext keeps the changed lines, their parent keys, and the other items of a changed list of scalars.
function changesInContext(lines) {
  const depth = line => line.text.match(/^[ -]*/)[0].length;
  const isItem = line => /^ *- (?!.*:( |$))/.test(line?.text ?? '');
  const kept = new Set();
  lines.forEach((line, at) => {
    if (!line.change) return;
    kept.add(at);
    for (let i = at - 1, below = depth(line); i >= 0 && below > 0; i--) {
      if (depth(lines[i]) < below) below = depth(lines[i]), kept.add(i);
    }
    for (const direction of [-1, 1]) for (let i = at; isItem(lines[i]); i += direction) kept.add(i);
  });
  return lines.filter((_, at) => kept.has(at));
}

function drawDiff(before, after, whole) {
  const lines = diffLines(before, after), signs = {added: '+ ', removed: '− ', '': '  '};
  const diff = element('div', 'diff');
  for (const {change, text} of whole ? lines : changesInContext(lines)) diff.append(element('p', change, signs[change] + text));
  return diff;
}

