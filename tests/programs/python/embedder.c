/* Runs its argument as Python, and gives that a native function to be called from. */
#include <Python.h>

__attribute__((noinline)) static PyObject *call_back(PyObject *self, PyObject *function)
{
    PyObject *result = PyObject_CallNoArgs(function);

    /* Naming the type gives this program its own copy of it, which the library then uses. */
    (void)self;
    return result && PyCode_Check(result) ? NULL : result;
}

int main(int count, char **arguments)
{
    static PyMethodDef functions[] = {{"call_back", call_back, METH_O}, {0}};

    Py_Initialize();
    PyModule_AddFunctions(PyImport_AddModule("__main__"), functions);
    return count != 2 || PyRun_SimpleString(arguments[1]) != 0 || Py_FinalizeEx() != 0;
}
