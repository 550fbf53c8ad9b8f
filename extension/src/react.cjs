// Argo CD's own React: 16 in Argo CD 2.14, and 19 in 3.5. The types are those of 16.
module.exports = window.React;
