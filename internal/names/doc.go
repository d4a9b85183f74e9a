// Package names declares, once each, the words by which traces, scripts and checks refer to things: the roles of
// processes, the kinds of objects, the verbs of steps and the CSI methods.
package names
