#include <Python.h>
#include "clamp.h"

static PyObject *bin_of(PyObject *self, PyObject *args)
{
    double value, width;
    long bins;
    if (!PyArg_ParseTuple(args, "ddl", &value, &width, &bins))
        return NULL;
    if (width <= 0) {
        PyErr_SetString(PyExc_ValueError, "width must be positive");
        return NULL;
    }
    return PyLong_FromLong(clamp((long)(value / width), bins - 1));
}

static PyObject *label_size(PyObject *self, PyObject *label)
{
    const char *text = PyUnicode_AsUTF8(label);
    if (!text) return NULL;
    return PyLong_FromSize_t(strlen(text));
}

static PyMethodDef methods[] = {
    {"bin_of", bin_of, METH_VARARGS},
    {"label_size", label_size, METH_O},
    {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", NULL, -1, methods};
PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&module); }
