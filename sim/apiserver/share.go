package apiserver

import "reflect"

// largeTable is the number of objects from which a table's memory is worth some time.
const largeTable = 200

// shareEqualParts makes a new version of an object use the strings, maps, lists and pointers of the old one that it has
// not changed. A trace keeps every version, and most writes change little. It reports whether the two are equal.
func shareEqualParts(fresh, old reflect.Value) (equal bool) {
	switch fresh.Kind() {
	case reflect.Struct:
		equal = true
		for i := range fresh.NumField() {
			if !fresh.Field(i).CanSet() { // It is a time or a quantity.
				return reflect.DeepEqual(fresh.Addr().Interface(), old.Addr().Interface())
			}
			equal = shareEqualParts(fresh.Field(i), old.Field(i)) && equal
		}
		return equal
	case reflect.Pointer:
		equal = fresh.IsNil() == old.IsNil() && (fresh.IsNil() || shareEqualParts(fresh.Elem(), old.Elem()))
	case reflect.Slice:
		equal = fresh.Len() == old.Len() && fresh.IsNil() == old.IsNil()
		for i := range min(fresh.Len(), old.Len()) {
			equal = shareEqualParts(fresh.Index(i), old.Index(i)) && equal
		}
	case reflect.Map:
		equal = reflect.DeepEqual(fresh.Interface(), old.Interface())
	default:
		equal = fresh.Equal(old)
	}
	if equal {
		fresh.Set(old)
	}
	return equal
}
